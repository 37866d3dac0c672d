module Orbits

const STEPS = 20_000

function settle(x)
    for _ in 1:STEPS
        x = 3.7 * x * (1 - x)
    end
    x
end

function collatz(n)
    steps = 0
    while n != 1
        n = iseven(n) ? n ÷ 2 : 3n + 1
        steps += 1
    end
    steps
end

end
