"""Grammars, in llguidance's Lark, that hold a reply to a schema or to its tools."""
