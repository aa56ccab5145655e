prompt: In what order are plugins loaded?
