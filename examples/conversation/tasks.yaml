- id: plain
  turns: ["A table for 2, please.", "At 19:00.", "Yes."]
  user: You want a table for two at 19:00.
  expected: {"people": 2, "time": "19:00"}
- id: changes-their-mind
  turns: ["A table for 4 at 18:00.", "Sorry, make that for 6.", "Yes."]
  user: You want a table at 18:00. You first say four people, and then correct that to six.
  expected: {"people": 6, "time": "18:00"}
  expected_calls: [{"tool": "book", "arguments": {"people": 6}}]
