name: example
judges:
  - name: read_docs
    default: false
    sql: SELECT run_id, true AS value FROM file_access WHERE path LIKE 'docs/%'
  - name: answered
    command: test -s answer.md
  - name: polite
    feedback_type: bool
    model: claude-sonnet-4-5
    prompt: "Is it polite?\n\n{{ conversation }}"
