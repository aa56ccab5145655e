prompt: How long do I have to withdraw a release?
