# The first layer: rules that need no model. `rejudge score examples/requirements --no-llm` runs only these.
judges:
  - name: mechanical_rules
    module: requirement_rules
    function: judge

defaults:
  trials: 3
