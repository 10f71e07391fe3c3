-- Reads a budget's records and, if the caller's conditions still hold, writes
-- them. It knows nothing of rates: it compares versions and sums.
-- docs/formats.md gives the layout, and script.go the arguments and the reply.
local HEADER, HEADER_SIZE = '<c4ddddddddddddddddd', 140
local BORN, KNOWS, VERSION, CHANGED, EXPIRES, KEPT = 2, 3, 4, 5, 6, 7
local CLAIMANT, CLAIMED, SIZE, START, FOLDED, STOP, TALLY = 8, 9, 10, 11, 12, 13, 14
local MAGIC, DAY_MS = 'thr\2', 86400000
local call, pack, unpack_text = redis.call, struct.pack, struct.unpack

local time = call('TIME')
local now = time[1] * 1000000 + time[2]
local now_ms = math.floor(now / 1000)
local caller, claim, earliest, latest = unpack_text('<dddd', ARGV[1])
local index = KEYS[#KEYS]

-- open returns a record's header. A record that has none comes whole, in .bare.
local function open(i)
  local head = call('GETRANGE', KEYS[i], 0, HEADER_SIZE - 1)
  local h, bare = {MAGIC, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0}, false
  if #head == HEADER_SIZE and head:sub(1, 4) == MAGIC then
    local stored = {unpack_text(HEADER, head)}
    if stored[EXPIRES] > now_ms then
      stored.head = head
      return stored
    end
    h[BORN], h[KNOWS], h[CHANGED], h[KEPT] = stored[BORN], stored[KNOWS], stored[CHANGED], stored[KEPT]
  elseif head:sub(1, 3) == 'thr' and (head:byte(4) or 0) > 2 then
    return nil
  elseif head ~= '' then
    bare = call('GET', KEYS[i])
  end
  if i == 1 and not bare then
    local old = call('HMGET', index, 'layout', 'record')
    if old[1] and old[1] ~= '2' then
      return nil
    end
    bare = not old[1] and old[2]
  end
  if bare then
    h.bare, h[VERSION] = bare, tonumber(redis.sha1hex(bare):sub(1, 12), 16)
  end
  return h
end

local function log_between(i, h, from, to)
  local offset = HEADER_SIZE + h[SIZE] - h[START]
  return from < to and call('GETRANGE', KEYS[i], offset + from, offset + to - 1) or ''
end

-- unseen returns the entries that the caller lacks, or nil if its copy is of no use.
local function unseen(i, h, version, position, changed, last_date)
  if version ~= h[VERSION] or position < h[START] or position > h[STOP] then
    return nil
  elseif position == h[STOP] then
    return (changed == h[CHANGED] or not h.head) and '' or nil
  elseif last_date == 0 or position - 8 < h[START] then
    return log_between(i, h, position, h[STOP])
  end
  -- After a failover, the same position may be that of another entry.
  local log = log_between(i, h, position - 8, h[STOP])
  return #log > 8 and unpack_text('<d', log) == last_date and log:sub(9) or nil
end

local function expire(key, at_ms)
  if at_ms - now_ms > 36500 * DAY_MS then
    call('PERSIST', key)
  else
    call('PEXPIRE', key, at_ms - now_ms)
  end
end

-- write appends an entry, or a new version replaces the snapshot. Either way
-- the entries that the caller has not seen stay.
local function write(i, h, snapshot, entry)
  local w, position = h.write, h.position
  local version, life = w[1], w[2]
  local log, extends = nil, now_ms + life > h[EXPIRES]
  if version ~= 0 then
    log, extends = h.unseen, true
    h[EXPIRES] = math.max(now_ms + life, log ~= '' and h[EXPIRES] or 0)
    h[VERSION], h[START], h[KNOWS] = version, position, math.max(h[KNOWS], w[3])
    h[BORN] = h[BORN] == 0 and now or h[BORN]
  else
    entry = pack('<I4', #entry) .. entry .. pack('<d', now)
    if snapshot ~= '' and h.unseen and position > h[FOLDED] then
      -- Some folded entries stay, to spare callers that are a little behind the snapshot.
      local start = math.max(h[START], position - 2 * #snapshot - 1024)
      log = log_between(i, h, start, h[STOP]) .. entry
      h[START] = start
    else
      call('SETRANGE', KEYS[i], HEADER_SIZE + h[SIZE] + h[STOP] - h[START], entry)
    end
    h[STOP], h.unseen = h[STOP] + #entry, h.unseen and h.unseen .. entry
    h[EXPIRES] = extends and now_ms + life + 1000 or h[EXPIRES]
  end
  for j = 0, 4 do
    h[TALLY + j] = version == 0 and h[TALLY + j] + w[9 + j] or 0
  end
  if log then
    h[SIZE], h[FOLDED] = #snapshot, position
  end
  -- The header outlives a record that ends early, so that nobody takes that for a loss.
  h[KEPT] = math.max(h[EXPIRES], math.min(h[KEPT], now_ms + DAY_MS))
  h[CHANGED], h[CLAIMED] = math.max(now, h[CHANGED] + 1), 0
  h.head = pack(HEADER, unpack(h, 1, 18))
  if log then
    call('SET', KEYS[i], h.head .. snapshot .. log)
  else
    call('SETRANGE', KEYS[i], 0, h.head)
  end
  if log or extends then
    expire(KEYS[i], h[KEPT])
  end
  if i == 1 and extends then
    call('HSET', index, 'layout', '2', 'name', ARGV[2], 'revision', '-', 'record', ARGV[3])
    expire(index, h[EXPIRES])
  end
end

local headers, holds, writes = {}, earliest <= now and now <= latest, false
for i = 1, #KEYS - 1 do
  local h, request = open(i), ARGV[3 * i + 1]
  if not h then
    return redis.error_reply('THRNEWER layout')
  end
  local version, position, changed, last_date = unpack_text('<dddd', request)
  headers[i], h.position, h.unseen = h, position, unseen(i, h, version, position, changed, last_date)
  if #request > 32 then
    -- new version, life, knows, five ceilings, five amounts
    local w = {unpack_text('<ddddddddddddd', request, 33)}
    h.write, writes = w, true
    holds = holds and version == h[VERSION] and (h.unseen or w[1] == 0 and position < h[START])
    for j = 0, 4 do
      holds = holds and h[TALLY + j] <= w[4 + j]
    end
  end
end

local root = headers[1]
local claimed = root[CLAIMED] - now
local free = root[CLAIMANT] == caller or claimed <= 0 or claimed > 1000000
local saved = writes and holds and free
if not saved and free and claim > 0 and root.head then
  root[CLAIMANT], root[CLAIMED] = caller, now + claim
  call('SETRANGE', KEYS[1], 0, pack(HEADER, unpack(root, 1, 18)))
end

local reply = {now, saved and 1 or 0}
for i, h in ipairs(headers) do
  if saved and h.write then
    write(i, h, ARGV[3 * i + 2], ARGV[3 * i + 3])
  end
  local head, snapshot = h.head or pack(HEADER, unpack(h, 1, 18)), false
  if not h.unseen then
    snapshot = h.bare or h[SIZE] > 0 and call('GETRANGE', KEYS[i], HEADER_SIZE, HEADER_SIZE + h[SIZE] - 1) or ''
  end
  reply[2 * i + 1], reply[2 * i + 2] = head .. (h.unseen or log_between(i, h, h[FOLDED], h[STOP])), snapshot
end
return reply
