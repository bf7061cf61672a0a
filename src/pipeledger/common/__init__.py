"""Plumbing, one of each: threads, HTTP, text decoding, dates and batching."""
