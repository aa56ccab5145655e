prompt: What do I run first in a new project?
