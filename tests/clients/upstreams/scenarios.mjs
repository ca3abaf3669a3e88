// The tools, prompts and resources that the official conformance suite asks for by name.
import { setTimeout as sleep } from 'node:timers/promises';

export class Refusal extends Error {
  constructor(code, message, data) {
    super(message);
    Object.assign(this, { code, data });
  }
}

const PNG = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==';
const WAV = 'UklGRiYAAABXQVZFZm10IBAAAAABAAEAQB8AAAB9AAACABAAZGF0YQIAAAA=';
const words = (text) => ({ type: 'text', text });
const image = { type: 'image', data: PNG, mimeType: 'image/png' };
const embedded = (uri) => ({ type: 'resource', resource: { uri, mimeType: 'text/plain', text: 'This is an embedded resource content.' } });
const messages = (...contents) => ({ messages: contents.map((content) => ({ role: 'user', content })) });
export const said = (text) => ({ content: [words(text)] });

export const form = (field, type = 'string') => ({
  method: 'elicitation/create',
  params: { message: `Your ${field}?`, requestedSchema: { type: 'object', properties: { [field]: { type } }, required: [field] } },
});
const sampling = { method: 'sampling/createMessage', params: { ...messages(words('What is the capital of France?')), maxTokens: 100 } };
const roots = { method: 'roots/list', params: {} };
const asking = (inputRequests, requestState) => ({ resultType: 'input_required', inputRequests, requestState });
const clientCan = (meta, what) => Boolean(meta['io.modelcontextprotocol/clientCapabilities']?.[what]);

/** Asks until every request has an answer. */
const needing = (requests, state, finish = said) => ({ params: { inputResponses, requestState } }) => {
  if (requestState && requestState !== state) throw new Refusal(-32602, 'The state was tampered with.');
  const isAnswered = Object.keys(requests).every((key) => typeof inputResponses?.[key] === 'object');
  return isAnswered ? finish(`state-ok: ${JSON.stringify(inputResponses)}`) : asking(requests, state);
};

async function logging({ send }) {
  for (const data of ['Tool execution started', 'Tool processing data', 'Tool execution completed']) {
    await Promise.all([send({ method: 'notifications/message', params: { level: 'info', data } }), sleep(20)]);
  }
  return said('Logged.');
}

export const tools = {
  test_simple_text: () => said('This is a simple text response for testing.'),
  test_image_content: () => ({ content: [image] }),
  test_audio_content: () => ({ content: [{ type: 'audio', data: WAV, mimeType: 'audio/wav' }] }),
  test_embedded_resource: () => ({ content: [embedded('test://embedded-resource')] }),
  test_multiple_content_types: () => ({ content: [words('Multiple content types test:'), image, embedded('test://mixed-content-resource')] }),
  test_error_handling: () => ({ isError: true, ...said('This tool intentionally returns an error for testing') }),
  test_tool_with_logging: logging,
  // It logs unasked, so that it is the gateway which must hold the messages back.
  test_logging_tool: logging,
  async test_tool_with_progress({ send, meta: { progressToken } }) {
    for (const progress of progressToken === undefined ? [] : [0, 50, 100]) {
      await Promise.all([send({ method: 'notifications/progress', params: { progressToken, progress, total: 100 } }), sleep(20)]);
    }
    return said('Done.');
  },
  test_missing_capability({ meta }) {
    if (!clientCan(meta, 'sampling')) throw new Refusal(-32021, 'This needs sampling.', { requiredCapabilities: { sampling: {} } });
    return said('Done.');
  },
  test_streaming_elicitation: needing({ user_name: form('name') }),
  test_sampling: needing({ answer: sampling }),
  test_elicitation: needing({ answer: form('username') }),
  test_elicitation_sep1034_defaults: needing({ answer: form('name') }),
  test_elicitation_sep1330_enums: needing({ answer: form('choice') }),
  test_input_required_result_elicitation: needing({ user_name: form('name') }),
  test_input_required_result_sampling: needing({ capital_question: sampling }),
  test_input_required_result_list_roots: needing({ client_roots: roots }),
  test_input_required_result_request_state: needing({ confirm: form('ok', 'boolean') }, 'kept'),
  test_input_required_result_tampered_state: needing({ confirm: form('ok', 'boolean') }, 'signed'),
  test_input_required_result_multiple_inputs: needing({ user_name: form('name'), greeting: sampling, client_roots: roots }, 'kept'),
  test_input_required_result_multi_round: ({ params }) =>
    ({ first: asking({ step2: form('color') }, 'second'), second: said('Done.') })[params.requestState] ?? asking({ step1: form('name') }, 'first'),
  test_input_required_result_capabilities: ({ meta }) =>
    asking(Object.fromEntries(Object.entries({ sampling, elicitation: form('name') }).filter(([what]) => clientCan(meta, what)))),
};

export const prompts = {
  test_simple_prompt: () => messages(words('This is a simple prompt for testing.')),
  test_prompt_with_arguments: ({ args }) => messages(words(`Prompt with arguments: arg1='${args.arg1}', arg2='${args.arg2}'`)),
  test_prompt_with_embedded_resource: ({ args }) => messages(embedded(args.resourceUri), words('Please process the embedded resource above.')),
  test_prompt_with_image: () => messages(image, words('Please analyze the image above.')),
  test_input_required_result_prompt: needing({ user_context: form('context') }, undefined, (text) => messages(words(text))),
};

export const resources = {
  'test://static-text': { mimeType: 'text/plain', text: 'This is the content of the static text resource.' },
  'test://static-binary': { mimeType: 'image/png', blob: PNG },
};

export function read(uri) {
  const id = uri.match(/^test:\/\/template\/(\w+)\/data$/)?.[1];
  const content = id ? { mimeType: 'application/json', text: JSON.stringify({ id, templateTest: true, data: `Data for ID: ${id}` }) } : resources[uri];
  if (!content) throw new Refusal(-32602, 'Resource not found', { uri });
  return { contents: [{ uri, ...content }] };
}
