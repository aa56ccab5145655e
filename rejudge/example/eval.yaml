# A synthetic example: the project, its docs and its runs were all written by a script.
name: kiln-docs
dataset:
  path: cases
defaults:
  layout: "{experiment}/{arm}/{case}/{trial}/trace.jsonl"

judges:
  - name: read_the_doc
    sql: |
      SELECT run_id, count(seq) > 0 AS value, if(value, 'read ', 'did not read ') || doc AS reason,
        coalesce(min(seq), any_value(last_seq)) AS evidence
      FROM (SELECT run_id, last_seq, annotations ->> '$.expected_files[0]' AS doc FROM runs JOIN cases USING (case_id))
      LEFT JOIN (
        SELECT run_id, seq, path AS doc FROM file_access
        WHERE tool = 'Read' AND op = 'read'
      ) USING (run_id, doc)
      GROUP BY run_id, doc

  - name: right_answer
    check: |
      said = [{"text": "nothing", "seq": 1}, *(event for event in outputs["events"] if event.get("text"))][-1]
      wanted = annotations["answer"]
      return wanted in said["text"], f"wanted '{wanted}'; it said: {said['text']}", said["seq"]

  - name: used_the_skill
    builtin: tool_used
    arguments: {tool: Skill}
    arm: with-only

  - name: cheap
    builtin: cost_budget
    arguments: {max_cost_usd: 0.15}

thresholds:
  read_the_doc: {min_pass_rate: 0.75}
  right_answer: {min_pass_rate: 0.75}
  cheap: {min_pass_rate: 1.0}
