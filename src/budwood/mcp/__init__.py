"""The library and the documents as tools for agents, by the Model Context Protocol."""
