"""Moving knowledge between machines: packs and remotes. docs/sharing.md specifies both."""
