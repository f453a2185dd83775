"""Builds and quantizes ONNX graphs. Only this package imports `onnx`, so import it lazily."""
