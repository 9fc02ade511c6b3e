// The page's own requests go by its login, so the commands that it shows would lack the header.
const curlWithToken = (system) => ({
  fn: {
    requestSnippetGenerator_curl_with_token: (request) =>
      system.fn
        .requestSnippetGenerator_curl_bash(request.deleteIn(["headers", "Authorization"]))
        .replace(/^curl/, () => 'curl -H "Authorization: Bearer $SYNCPOINT_TOKEN"'),
  },
});

SwaggerUIBundle({
  url: "/openapi.json",
  dom_id: "#reference",
  deepLinking: true,
  // Otherwise Swagger UI would send the document's address to a service on the internet.
  validatorUrl: null,
  plugins: [curlWithToken],
  requestSnippetsEnabled: true,
  requestSnippets: { generators: { curl_with_token: { title: "curl", syntax: "bash" } }, languages: ["curl_with_token"] },
});
