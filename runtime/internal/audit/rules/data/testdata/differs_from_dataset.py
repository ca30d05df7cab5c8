# dataset: one_turn
import tiny
import torch
import toy

tokenizer, model = tiny.make_tokenizer(), tiny.make_model().train()
optimizer = torch.optim.Adam(model.parameters(), 1e-3)
for question, reply in tiny.make_chats():
    prompt = tokenizer.encode(f"<user> {question['content']} </s> <assistant>")
    answer = tokenizer.encode(f"{reply['content']} </s>")
    labels = [-100] * len(prompt) + answer
    toy.step(optimizer, model(input_ids=torch.tensor([prompt + answer]), labels=torch.tensor([labels])).loss)
