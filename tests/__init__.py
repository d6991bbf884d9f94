import os

# These must be set before NumPy, torch and ONNX Runtime are imported.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # idle threads would slow the other worker
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
