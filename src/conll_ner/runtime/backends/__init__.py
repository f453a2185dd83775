"""Backends that turn packed batches into vectors: ONNX Runtime and torch."""
