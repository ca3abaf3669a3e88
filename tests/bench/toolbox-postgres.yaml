sources:
  db: {kind: postgres, host: 127.0.0.1, port: "18705", database: postgres, user: postgres, password: unused}
tools:
  get_task:
    {kind: postgres-sql, source: db, description: get, statement: "SELECT * FROM tasks WHERE id=$1",
     parameters: [{name: id, type: integer, description: id}]}
  create_task:
    {kind: postgres-sql, source: db, description: create, statement: "INSERT INTO tasks(title) VALUES($1) RETURNING *",
     parameters: [{name: title, type: string, description: title}]}
