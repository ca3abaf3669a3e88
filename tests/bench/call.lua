-- wrk script. In BODY, @ID@ is unique and @N@ a random task. Only a result that holds EXPECT counts.
-- luacheck: globals wrk setup request response delay done ok bad
local body, expect, id, threads = os.getenv("BODY"), os.getenv("EXPECT"), 1, {}
ok, bad = 0, 0

local pause = tonumber(os.getenv("PAUSE"))
if pause > 0 then
  function delay() return math.random(2 * pause) end
end

function setup(thread)
  threads[#threads + 1] = thread
end

function request()
  id = id + 1
  return wrk.format("POST", nil, nil, (body:gsub("@ID@", id):gsub("@N@", math.random(10000))))
end

function response(status, _, reply)
  local function holds(text) return reply:find(text, 1, true) end
  if status == 200 and holds('"result"') and holds(expect) and not holds('"isError":true') then
    ok = ok + 1
  else
    bad = bad + 1
  end
end

function done(summary, latency)
  local errors, thread = summary.errors, threads[1]
  local failed = thread:get("bad") + errors.connect + errors.read + errors.write + errors.timeout
  print(string.format('{"ok":%d,"bad":%d,"seconds":%f,"p50_ms":%.3f,"p99_ms":%.3f}', thread:get("ok"), failed,
    summary.duration / 1e6, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3))
end
