-- The same window as local.rs, on Redis's clock. One script, because only it can tell entering from being seen again.
local seen, scores = KEYS[1], KEYS[2]
local action, length, capacity = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
local time = redis.call("TIME")
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local function log2(x)
  return math.log(x) / math.log(2)
end

local function forget(members, first)
  for index = first, #members do
    redis.call("ZREM", seen, members[index])
    redis.call("ZREM", scores, members[index])
  end
end

if action == "forget" then
  forget(ARGV, 4)
  return {}
elseif action == "rank" then
  forget(redis.call("ZRANGEBYSCORE", seen, "-inf", now - length), 1)
  return redis.call("ZREVRANGE", scores, 0, -1)
end

local entered = {}
for index = 4, #ARGV, 2 do
  local member, score = ARGV[index], 2 * now / length + log2(ARGV[index + 1])
  local last, before = redis.call("ZSCORE", seen, member), redis.call("ZSCORE", scores, member)
  if last and before and now - last < length then
    score = math.max(before, score) + log2(1 + 2 ^ -math.abs(before - score))
  else
    entered[#entered + 1] = member
  end
  redis.call("ZADD", seen, now, member)
  redis.call("ZADD", scores, score, member)
end
if #entered > 0 then
  forget(redis.call("ZRANGE", seen, 0, -capacity - 1), 1)
end
redis.call("PEXPIRE", seen, length)
redis.call("PEXPIRE", scores, length)
return entered
