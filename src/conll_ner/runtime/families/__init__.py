"""The supported encoder architectures, one module each."""
