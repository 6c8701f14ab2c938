"""Matches simple regexes by vector scans, ahead of PCRE2."""
