"""Exports trained models to ONNX, so that they run without torch."""
