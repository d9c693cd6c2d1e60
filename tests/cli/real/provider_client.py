"""Asks a model through a provider's own SDK, five times or until it fails, and prints each answer or the error.

Takes the name of a function below. Each yields answers, and takes its address from the environment.
"""

import itertools
import sys

MESSAGES = [{"role": "user", "content": "hi"}]
BEDROCK_MODEL = "us.anthropic.claude-opus-5-v1:0"


def chat(client, model):
    while True:
        yield client.chat.completions.create(model=model, messages=MESSAGES).choices[0].message.content
        chunks = client.chat.completions.create(model=model, messages=MESSAGES, stream=True)
        yield "".join(chunk.choices[0].delta.content or "" for chunk in chunks)


def messages(client, model):
    while True:
        yield client.messages.create(model=model, max_tokens=9, messages=MESSAGES).content[0].text
        with client.messages.stream(model=model, max_tokens=9, messages=MESSAGES) as stream:
            yield stream.get_final_text()


def gateway():
    import dotenv
    import openai

    dotenv.load_dotenv(dotenv.find_dotenv(usecwd=True))
    return chat(openai.OpenAI(), "alias")


def azure():
    import openai

    return chat(openai.AzureOpenAI(api_key="dummy", api_version="2024-10-21"), "deployment")


def converse():
    """With an API key, as the manual's recipe sends it."""
    import boto3
    import botocore

    config = botocore.config.Config(signature_version=botocore.UNSIGNED)
    client = boto3.client("bedrock-runtime", region_name="us-east-1", config=config)
    client.meta.events.register(
        "before-send", lambda request, **_: request.headers.update(Authorization="Bearer dummy")
    )
    return conversation(client)


def signed_converse():
    import boto3

    return conversation(boto3.client("bedrock-runtime", region_name="us-east-1"))


def conversation(client):
    ask = {"modelId": BEDROCK_MODEL, "messages": [{"role": "user", "content": [{"text": "hi"}]}]}
    while True:
        yield client.converse(**ask)["output"]["message"]["content"][0]["text"]
        events = client.converse_stream(**ask)["stream"]
        yield "".join(event["contentBlockDelta"]["delta"]["text"] for event in events if "contentBlockDelta" in event)


def invoke():
    import anthropic

    return messages(anthropic.AnthropicBedrock(aws_region="us-east-1"), BEDROCK_MODEL)


def vertex_claude():
    import anthropic

    return messages(anthropic.AnthropicVertex(region="us-east5", project_id="p", access_token="dummy"), "claude-opus-5")


def vertex_gemini():
    from google import genai
    from google.oauth2.credentials import Credentials

    client = genai.Client(vertexai=True, project="p", location="global", credentials=Credentials("dummy"))
    while True:
        yield "".join(
            chunk.text for chunk in client.models.generate_content_stream(model="gemini-4-carbon", contents="hi")
        )


def ollama():
    from ollama import Client

    while True:
        yield "".join(line.message.content for line in Client().chat("llama3.2", MESSAGES, stream=True))


def websocket():
    import openai

    with openai.OpenAI(api_key="dummy").responses.connect() as connection:
        while True:
            connection.send({"type": "response.create", "model": "gpt-5.5", "input": "hi"})
            text = ""
            while (event := connection.recv()).type != "response.completed":
                if event.type == "error":
                    raise RuntimeError(event.error.message)
                text += getattr(event, "delta", "")
            yield text


if __name__ == "__main__":
    try:
        for text in itertools.islice(globals()[sys.argv[1]](), 5):
            print(text)
    except Exception as error:  # noqa: BLE001 - each SDK raises an error of its own
        print(f"{type(error).__name__}: {error}")
