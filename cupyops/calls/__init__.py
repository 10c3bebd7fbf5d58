"""The way down from a public function: the cache, the routing, and Plan."""
