-- One order, for pgbench: the same five increments as live.lua, in one statement.
\set agent random(1, :users)
\set manager random(1, :users / 100)
INSERT INTO counters VALUES
    ('acme', current_date, 'orders_taken', 'agent', :agent, 1),
    ('acme', current_date, 'orders_taken', 'manager', :manager, 1),
    ('acme', current_date, 'income', 'agent', :agent, 75.00),
    ('acme', current_date, 'income', 'manager', :manager, 5.00),
    ('acme', current_date, 'income', 'platform', 0, 20.00)
ON CONFLICT (tenant, day, metric, role, user_id) DO UPDATE SET value = counters.value + excluded.value;
