-- Reads a budget's records and, if the caller's conditions still hold, writes
-- them. It knows nothing of rates: it compares versions and sums.
-- layout.go describes the header, and script.go the arguments and the reply.
--
-- Tables, closures and numbers passed to Redis each cost about as much as a
-- command does, so the common path has few of them.
local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]
local caller, claim, earliest, latest = struct.unpack('<dddd', ARGV[1])

-- visit checks record i, then the records after it, and writes it if all have
-- passed. It returns whether they have, and the reply from record i on.
local function visit(i, holds)
  local HEADER, HEADER_SIZE, MAGIC, DAY_MS = '<c4ddddddddddddddddd', 140, 'thr\2', 86400000
  local call, pack, read, max = redis.call, struct.pack, struct.unpack, math.max
  local key, index, now_ms = KEYS[i], KEYS[#KEYS], (now - now % 1000) / 1000

  local head = call('GETRANGE', key, '0', '139')
  local framed = #head == HEADER_SIZE and head:sub(1, 4) == MAGIC
  local _, born, _, version, changed, expires, kept, claimant, claimed, size, start, folded, stop, t1, t2, t3, t4, t5 =
    read(HEADER, framed and head or string.rep('\0', HEADER_SIZE))

  -- A record without a header is damaged, or of layout 1. It is sent as it is.
  local bare
  if expires <= now_ms then
    version, expires, claimed, size, start, folded, stop, t1, t2, t3, t4, t5 = 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0
    if head:sub(1, 3) == 'thr' and (head:byte(4) or 0) > 2 then
      return
    elseif head ~= '' and not framed then
      bare = call('GET', key)
    elseif i == 1 then
      local old = call('HMGET', index, 'layout', 'record')
      if old[1] and old[1] ~= '2' then
        return
      end
      bare = not old[1] and old[2]
    end
    version, head = bare and tonumber(redis.sha1hex(bare):sub(1, 12), 16) or 0, nil
  end
  local offset = HEADER_SIZE + size - start -- of the log's positions in the string

  -- unseen is the entries that the caller lacks, or nil if its copy is of no use.
  local request, unseen = ARGV[3 * i - 1], nil
  local seen_version, position, seen_changed, seen_date = read('<dddd', request)
  if seen_version ~= version or position < start or position > stop then
    unseen = nil
  elseif position == stop then
    unseen = (seen_changed == changed or expires == 0) and '' or nil
  elseif seen_date == 0 or position - 8 < start then
    unseen = call('GETRANGE', key, offset + position, '-1')
  else
    -- After a failover, the same position may be that of another entry.
    local log = call('GETRANGE', key, offset + position - 8, '-1')
    unseen = #log > 8 and read('<d', log) == seen_date and log:sub(9) or nil
  end

  -- A record that is only read must be the version that the caller decided on, too.
  holds = holds and seen_version == version
  local new_version, life, most1, most2, most3, most4, most5, add1, add2, add3, add4, add5
  if #request > 32 then
    new_version, life, most1, most2, most3, most4, most5, add1, add2, add3, add4, add5 = read('<dddddddddddd', request, 33)
    holds = holds and (unseen ~= nil or new_version == 0 and position < start)
      and (unseen == '' or t1 <= most1 and t2 <= most2 and t3 <= most3 and t4 <= most4 and t5 <= most5)
      -- If the clock was set back, an entry that stays would age the new snapshot's events.
      and (unseen == '' or new_version == 0 or changed <= now)
  end
  local free = claimant == caller or claimed <= now or claimed > now + 1000000
  local saved, rest = holds and free, ''
  if i < #KEYS - 1 then
    saved, rest = visit(i + 1, saved)
    if not rest then
      return
    end
  end

  -- A write appends an entry, or replaces the snapshot with a new version.
  -- Either way, the entries that the caller has not seen stay.
  local writes = saved and new_version
  local claims = not saved and free and claim > 0 and i == 1 and expires > 0
  local snapshot, entry, log, extends = ARGV[3 * i], '', nil, false
  if writes and new_version ~= 0 then
    log, extends, expires = unseen, true, max(now_ms + life, unseen ~= '' and expires or 0)
    born, version, start = born == 0 and now or born, new_version, position
    t1, t2, t3, t4, t5 = 0, 0, 0, 0, 0
  elseif writes then
    entry = pack('<I4c0d', #ARGV[3 * i + 1], ARGV[3 * i + 1], now)
    if snapshot ~= '' and unseen and position > folded then
      -- The snapshot now includes more of the log. Some of that stays, for callers that are a little behind.
      start = max(start, position - 2 * #snapshot - 1024)
      log = call('GETRANGE', key, offset + start, '-1') .. entry
    else
      call('APPEND', key, entry)
    end
    stop, extends = stop + #entry, now_ms + life > expires
    expires = extends and now_ms + life + 1000 or expires
    t1, t2, t3, t4, t5 = t1 + add1, t2 + add2, t3 + add3, t4 + add4, t5 + add5
  elseif claims then
    claimant, claimed = caller, now + claim
  end
  if writes then
    if log then
      size, folded = #snapshot, position
    end
    -- The header outlives a record that ends early, so that nobody takes that for a loss.
    kept = extends and max(expires, math.min(kept, now_ms + DAY_MS)) or kept
    changed, claimed = now > changed and now or changed + 1, 0
  end
  if writes or claims or not head then
    head = pack(HEADER, MAGIC, born, 0, version, changed, expires, kept, claimant, claimed, size, start, folded, stop, t1, t2, t3, t4, t5)
  end
  if log then
    call('SET', key, head .. snapshot .. log)
  elseif writes or claims then
    call('SETRANGE', key, '0', head)
  end
  if log or extends then
    local function expire(name, at_ms)
      return at_ms > now_ms + 36500 * DAY_MS and call('PERSIST', name) or call('PEXPIRE', name, at_ms - now_ms)
    end
    expire(key, kept)
    if i == 1 and extends then
      call('HSET', index, 'layout', '2', 'name', ARGV[1]:sub(42), 'revision', '-', 'record', ARGV[1]:sub(33, 41))
      expire(index, expires)
    end
  end

  -- Lua reads through every string that it makes, so the reply is joined only once.
  local outcome = i == 1 and pack('<dd', now, saved and 1 or 0) or ''
  if unseen then
    return saved, outcome .. head .. pack('<dd', -1, #unseen + #entry) .. unseen .. entry .. rest
  end
  snapshot = bare or size > 0 and call('GETRANGE', key, HEADER_SIZE, HEADER_SIZE + size - 1) or ''
  log = folded < stop and call('GETRANGE', key, offset + folded, '-1') or ''
  return saved, outcome .. head .. pack('<dd', #snapshot, #log) .. snapshot .. log .. rest
end

local _, reply = visit(1, earliest <= now and now <= latest)
return reply or redis.error_reply('THRNEWER layout')
