"""The compact keypoint network that eyestream ships, and how it is trained."""
