// Calls models through the providers' own SDKs until each API is refused, and
// prints the refusals. TestRealSDKsStopAtTheCap runs it under thr proxy.
import { readFileSync } from 'node:fs'
import Anthropic from '@anthropic-ai/sdk'
import { GoogleGenAI } from '@google/genai'
import OpenAI from 'openai'

for (const name of ['OPENAI_BASE_URL', 'ANTHROPIC_BASE_URL', 'GOOGLE_GEMINI_BASE_URL']) {
  if (new URL(process.env[name]).hostname !== '127.0.0.1') throw new Error(`${name} is not on loopback`)
}

const s = JSON.parse(readFileSync(0, 'utf8'))
const apiKey = 'test'
const openai = new OpenAI({ apiKey })
const anthropic = new Anthropic({ apiKey })
// This SDK retries only when it is asked to, and then ignores X-Should-Retry.
const google = new GoogleGenAI({ apiKey, vertexai: false, httpOptions: { retryOptions: { attempts: 3 } } })

const model = 'm1'
const data = 'iVBORw0KGgo' + 'A'.repeat(20000)
const url = 'data:image/png;base64,' + data
const maximum = s.Maximum || undefined
const schema = { type: 'object', properties: { query: { type: 'string' } } }
const when = (condition, value) => (condition ? value : undefined)
const parts = (text, image) => (s.Image ? [text, image] : [text])

const apis = {
  embeddings: () => openai.embeddings.create({ model, input: s.Text, encoding_format: 'float' }),
  chat: () => openai.chat.completions.create({
    model, max_completion_tokens: maximum, stream: s.Stream,
    stream_options: when(s.Stream && !s.NoUsage, { include_usage: true }),
    messages: [{ role: 'user', content: parts({ type: 'text', text: s.Text }, { type: 'image_url', image_url: { url } }) }],
    tools: when(s.Tools, [{ type: 'function', function: { name: 'search', parameters: schema } }]),
  }),
  responses: () => openai.responses.create({
    model, max_output_tokens: maximum, stream: s.Stream,
    input: [{ role: 'user', content: parts({ type: 'input_text', text: s.Text }, { type: 'input_image', image_url: url }) }],
    tools: when(s.Tools, [{ type: 'function', name: 'search', parameters: schema }]),
  }),
  messages: () => anthropic.messages.create({
    model, max_tokens: maximum, stream: s.Stream,
    messages: [{
      role: 'user',
      content: parts(
        { type: 'text', text: s.Text, cache_control: when(s.Cache, { type: 'ephemeral' }) },
        { type: 'image', source: { type: 'base64', media_type: 'image/png', data } }),
    }],
    tools: when(s.Tools, [{ name: 'search', input_schema: schema }]),
  }),
  gemini: (abortSignal) => google.models[s.Stream ? 'generateContentStream' : 'generateContent']({
    model,
    contents: [{ role: 'user', parts: parts({ text: s.Text }, { inlineData: { mimeType: 'image/png', data } }) }],
    config: { abortSignal, maxOutputTokens: maximum, tools: when(s.Tools, [{ functionDeclarations: [{ name: 'search', parametersJsonSchema: schema }] }]) },
  }),
}

async function call(api) {
  // Leaving a stream cancels it in two of the SDKs. Gemini's needs a signal.
  const cancel = new AbortController()
  const answer = await apis[api](cancel.signal)
  if (!s.Stream) return
  for await (const _ of answer) if (s.Cancel) break
  cancel.abort()
}

// Each worker takes the APIs in turn until one is refused.
await Promise.all(Array.from({ length: s.AtOnce }, async (_, n) => {
  try {
    for (;;) await call(s.APIs[n++ % s.APIs.length])
  } catch (error) {
    console.log(error.message)
  }
}))
