"""Moving knowledge between machines: packs and remotes. docs/pack-format.md specifies both."""
