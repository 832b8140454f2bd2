// Answers any request over HTTP/1 and HTTP/2, and logs its version, method, target and credentials.
const fs = require("node:fs");
const http = require("node:http");
const http2 = require("node:http2");
const zlib = require("node:zlib");

function log(request, note = "") {
  const { httpVersion, method, url, headers } = request;
  const words = [httpVersion, method, url, headers.authorization, note];
  fs.appendFileSync("requests", `${words.filter(Boolean).join(" ")}\n`);
}

function answer(request, response) {
  const login = request.headers.authorization ?? "";
  const last = request.url.split("?")[0].split("/").pop();
  if (last === "chat") {
    // As a gRPC stream: each message of the client's gets one that ends in the login.
    log(request);
    response.writeHead(200, { "content-type": "application/grpc" });
    const message = Buffer.concat([Buffer.from([0, 0, 0, 0, login.length]), Buffer.from(login)]);
    request.on("data", () => response.write(message));
    request.on("end", () => {
      response.addTrailers({ "grpc-status": "0", "grpc-message": login });
      response.end();
    });
    return;
  }
  if (last === "early") {
    // The client has time to give up its upload between the answer's start and its end.
    response.writeHead(413).write("too ", () => setTimeout(() => response.end("large\n"), 100));
    return;
  }
  const body = [];
  request.on("data", (piece) => body.push(piece));
  request.on("end", () => {
    log(request, Object.keys(request.trailers).join(" "));
    if (last === "body") {
      response.end(Buffer.concat(body));
    } else if (last === "echo") {
      response.writeHead(200, { [`x-${login}`]: "named", echo: login }).end(login);
    } else if (last === "gzip") {
      response.writeHead(200, { "content-encoding": "gzip" }).end(zlib.gzipSync(login));
    } else if (last === "cut") {
      response.write("start", () => (request.stream ?? request.socket).destroy(new Error("cut")));
    } else if (last === "leave") {
      response.end("hello\n", () => request.stream?.session.close() ?? request.socket.end());
    } else {
      response.end("hello\n");
    }
  });
}

function upgrade(request, socket) {
  log(request, `upgraded to ${request.headers.upgrade}`);
  socket.write("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n");
  socket.on("error", () => {}).pipe(socket);
}

const keys = { key: fs.readFileSync("key.pem"), cert: fs.readFileSync("cert.pem") };
const servers = [
  http.createServer(answer),
  http2.createSecureServer({ ...keys, allowHTTP1: true }, answer),
  http2.createServer(answer),
];
const listening = servers.map((server) => {
  server.on("upgrade", upgrade);
  return new Promise((done) => server.listen(0, "127.0.0.1", () => done(server.address().port)));
});
Promise.all(listening).then((ports) => {
  fs.writeFileSync("ports", ports.join(" "));
  fs.writeFileSync(`${process.env.WS}/ready`, "");
});
