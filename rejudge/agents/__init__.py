"""Starting an agent: adapters, workspaces and MCP mocks."""
