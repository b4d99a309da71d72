"""`ea tune`: a search over settings on older bars, and one test of its choice on the newest."""
