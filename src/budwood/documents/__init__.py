"""Files to pages to cited answers; and skills, the manuals that a model follows."""
