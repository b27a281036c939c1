"""`LlmMind`. A pilot wants a reply, its desk queues it, and the line fetches it off the tick."""
