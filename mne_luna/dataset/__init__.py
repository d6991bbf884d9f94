"""The windows of many recordings: their cache, labels, splits and batches."""
