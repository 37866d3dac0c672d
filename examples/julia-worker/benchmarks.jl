include("worker.jl")
include(abspath("src/Orbits.jl"))  # the current folder is the side that this worker times

benchmark("orbits/settle") do
    () -> Orbits.settle(0.3)
end

benchmark("orbits/collatz") do
    starts = collect(1:200)
    () -> sum(Orbits.collatz, starts)
end

serve()
