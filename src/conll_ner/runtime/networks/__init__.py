"""The torch modules. Importing any of them imports torch."""
