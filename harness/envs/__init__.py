"""Where cells run: finding releases, building environments, and starting workers in them."""
