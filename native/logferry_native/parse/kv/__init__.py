"""The key=value parser. `tokenizer` finds pairs and handles quotes; `parser` makes fields of them."""
