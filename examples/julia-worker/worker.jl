# A Lockstep worker for Julia. Include it, call `benchmark` for each row, then call `serve()`.
# docs/workers.md describes the protocol.

const BENCHMARKS = Dict{String,Function}()

# `set_up` is not timed. It returns the call that is, which must wait for the device itself.
benchmark(set_up, name) = BENCHMARKS[name] = set_up

# Requests are flat JSON objects, so Julia's standard library is enough to read and write them.
field(line, key) = match(Regex("\"$key\":(\"(?:[^\"\\\\]|\\\\.)*\"|[^,}]+)"), line)[1]
text(line, key) = unescape_string(chop(field(line, key), head=1))
quoted(s) = '"' * replace(s, '\\' => "\\\\", '"' => "\\\"", r"[\x00-\x1f]" => " ") * '"'

const KEPT = Ref{Any}()  # so that the compiler cannot drop a call whose result is unused

function mean_time(call, seconds)
    calls, began = 0, time_ns()
    while true
        KEPT[] = call()
        calls += 1
        spent = time_ns() - began
        spent >= seconds * 1e9 && return spent / calls
    end
end

function serve()
    requests = fdio(parse(Int, ENV["LOCKSTEP_REQUEST_FD"]))
    replies = fdio(parse(Int, ENV["LOCKSTEP_REPLY_FD"]))
    reply(json) = (println(replies, json); flush(replies))
    reply("""{"pid":$(getpid())}""")
    call = nothing
    for line in eachline(requests)
        try
            action = text(line, "do")
            if action == "list"
                names = ("""{"name":$(quoted(name))}""" for name in sort!([keys(BENCHMARKS)...]))
                reply("""{"benchmarks":[$(join(names, ","))]}""")
            elseif action == "prepare"
                call = BENCHMARKS[text(line, "name")]()
                mean_time(call, 0)  # compiles it
                reply("""{"time":$(mean_time(call, 0.001)),"threaded":$(Threads.nthreads() > 1)}""")
            elseif action == "time"
                field(line, "settle") == "true" && mean_time(call, 0)
                reply("""{"time":$(mean_time(call, parse(Float64, field(line, "seconds"))))}""")
            else
                action == "release" && (call = KEPT[] = nothing; GC.gc(false))
                reply("{}")
            end
        catch error
            reply("""{"broken":$(quoted(sprint(showerror, error)))}""")
        end
    end
end
