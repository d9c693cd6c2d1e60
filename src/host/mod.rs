//! What mcpops knows of each agent host: its identity, its transcript, its config and its flags.
