import os

# Both must be set before torch and ONNX Runtime are imported.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # idle threads would slow the other worker
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
