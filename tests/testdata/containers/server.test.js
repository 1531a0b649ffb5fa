// A project's test as the manual of Testcontainers has it, with no setting for the sandbox.
const assert = require("node:assert");
const { test } = require("node:test");
const { GenericContainer } = require("testcontainers");

test("a server in a container", async () => {
  const server = await new GenericContainer("server")
    .withExposedPorts(80)
    .withLabels({ "left-for": "ryuk" })
    .withCopyContentToContainer([{ content: "copied in", target: "/www/copied" }])
    .start();

  const page = await fetch(`http://${server.getHost()}:${server.getMappedPort(80)}/copied`);
  assert.equal(await page.text(), "copied in");
  assert.match((await server.exec(["cat", "/www/index.html"])).output, /hello from a container/);
  console.log("the container answered");
});
