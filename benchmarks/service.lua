-- wrk's half of service.py: a random customer's list, or a batch of new events.
local users, items, pause, sent, seed = {}, {}, 0, 0, 0

local function read(path, into)
  for line in io.lines(path) do into[#into + 1] = line end
end

local function any(ids) return ids[math.random(#ids)] end

local function batch(size)
  local events = {}
  for at = 1, size do
    sent = sent + 1
    -- The id starts at random, as a UUID does, which is the hard case for an index.
    events[at] = string.format('{"event_id":"%08x-%x-%x","event":"%s","user_id":%s,"item_id":%s}',
      math.random(2 ^ 30), seed, sent, at % 10 == 0 and "purchase" or "view", any(users), any(items))
  end
  return '{"events":[' .. table.concat(events, ",") .. "]}"
end

local body

function init(given)
  local work, size = given[1], tonumber(given[1])
  seed, pause = tonumber(given[4]), tonumber(given[5])
  math.randomseed(seed)
  if pause == 0 then delay = nil end
  if work == "empty" then
    request = nil
    return
  end
  read(given[3] .. "/users", users)
  read(given[3] .. "/items", items)
  wrk.method, wrk.headers["Authorization"] = "POST", "Bearer " .. given[2]
  wrk.headers["Content-Type"] = "application/json"
  body = size and function() return batch(size) end
    or function() return string.format('{"placement":"%s","user_id":%s,"n":10}', work, any(users)) end
end

function request() return wrk.format(nil, nil, nil, body()) end

-- Uneven pauses, so that the connections do not fall into step.
function delay() return math.floor(pause * (0.5 + math.random())) end

function done(summary, latency)
  local errors = summary.errors
  print(string.format("[%d, %d, %d, %d, %d]", summary.requests, summary.duration,
    errors.status + errors.connect + errors.read + errors.write + errors.timeout,
    latency:percentile(50), latency:percentile(99)))
end
