-- The requests that wrk sends. Its arguments: the kind of load, how many users, and a pause in ms.
local loads, load, users, pause = {}, nil, 0, 0

local function increment(metric, values, delta)
  return '{"metric_code":"' .. metric .. '","dimension_values":{' .. values .. '},"delta":' .. delta .. "}"
end

-- One order: the same five increments as live.sql, the last of them to a total that all share.
local function order()
  local agent = '"role":"agent","user_id":"a' .. math.random(users) .. '"'
  local manager = '"role":"manager","user_id":"m' .. math.random(users / 100) .. '"'
  return table.concat({
    increment("orders_taken", agent, "1"),
    increment("orders_taken", manager, "1"),
    increment("income", agent, "75.00"),
    increment("income", manager, "5.00"),
    increment("income", '"role":"platform"', "20.00"),
  }, ",")
end

local function random_name()
  return string.format("%08x%08x", math.random(0, 2 ^ 31), math.random(0, 2 ^ 31))
end

function loads.orders()
  return wrk.format("POST", "/api/stats/increment/multi/", nil, '{"increments":[' .. order() .. "]}")
end

function loads.keyed_orders()
  wrk.headers["Idempotency-Key"] = random_name()
  return loads.orders()
end

-- Each batch is one of a few, cut where its ids start, and joined again with a new random name.
local batches = {}

local function cut_batch()
  local parts = { '{"id":"' }
  for place = 1, 1000 do
    parts[place + 1] = string.format(
      '-%d","type":"payment","amount":%d.%02d,"channel":"c%d","user_id":"a%d"}\n%s',
      place, math.random(500), math.random(0, 99), math.random(5), math.random(users),
      place < 1000 and '{"id":"' or "")
  end
  return parts
end

function loads.events()
  local choice = math.random(50)
  batches[choice] = batches[choice] or cut_batch()
  return wrk.format("POST", "/api/events", nil, table.concat(batches[choice], random_name()))
end

function init(arguments)
  math.randomseed(os.time())
  load, users, pause = loads[arguments[1]], tonumber(arguments[2]), tonumber(arguments[3])
end

function request()
  return load()
end

function delay()
  return pause
end

function done(summary)
  local errors = summary.errors
  print(summary.requests, summary.duration / 1e6, errors.status + errors.timeout + errors.read + errors.connect)
end
