"""The one helper each for threads, HTTP, text decoding and dates."""
