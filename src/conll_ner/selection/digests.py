"""Identifies texts, to recognize duplicates and those that are already annotated."""

from hashlib import blake2b
from unicodedata import normalize


def compute_text_digest(text: str) -> bytes:
    """Return a hash of `text` that ignores case and white space, so also tokenization."""
    characters = "".join(normalize("NFKC", text).casefold().split())
    return blake2b(characters.encode(errors="surrogatepass"), digest_size=12).digest()
