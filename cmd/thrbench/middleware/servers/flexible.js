const app = require("express")();
const { RateLimiterMemory } = require("rate-limiter-flexible");

// The library has no answer of its own, so this gives a bare 429.
const limiter = new RateLimiterMemory({ points: @COUNT@, duration: @SECONDS@ });
app.use((request, response) =>
  limiter.consume(request.ip).then(() => response.send("ok"), () => response.sendStatus(429)));
app.listen(@PORT@, "127.0.0.1");
