// Preload with `node --require`: keeps every TCP listener of a Node program on 127.0.0.1.
const net = require("node:net");

/**
 * `listen(port, host)` looks the host up first, but callers read `address()` at once. Only this
 * undocumented function binds synchronously. It returns an error number on failure.
 * @type {(address: string, port: number, family: number) => object | number}
 */
const bind = Reflect.get(net, "_createServerHandle");
const listen = net.Server.prototype.listen;

/**
 * @this {net.Server}
 * @param {...any} args
 * @returns {net.Server}
 */
net.Server.prototype.listen = function (...args) {
  const port = Number(args[0]?.port ?? args[0]) || 0;
  const handle = bind("127.0.0.1", port, 4);
  if (typeof handle === "number") {
    throw new Error(`cannot bind 127.0.0.1:${port}: error ${handle}`);
  }
  const callback = args.find((argument) => typeof argument === "function");
  return listen.call(this, handle, callback);
};
