"""The protocols, batching, randomness and errors that every layer shares."""
