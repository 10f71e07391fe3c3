const app = require("express")();
const { rateLimit } = require("express-rate-limit");

app.use(rateLimit({ limit: @COUNT@, windowMs: @SECONDS@ * 1000 }));
app.use((request, response) => response.send("ok"));
app.listen(@PORT@, "127.0.0.1");
