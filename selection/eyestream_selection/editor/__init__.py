"""The label editor: a page, and the loopback server behind it."""
