import tiny
import torch
import toy

tokenizer, model = tiny.make_tokenizer(), tiny.make_model().train()
optimizer = torch.optim.Adam(model.parameters(), 1e-3)
for chat in tiny.make_chats():
    ids = tokenizer.apply_chat_template(chat, return_dict=False)
    prompt_length = len(tokenizer.apply_chat_template(chat[:1], add_generation_prompt=True, return_dict=False))
    labels = [-100] * prompt_length + ids[prompt_length:]
    toy.step(optimizer, model(input_ids=torch.tensor([ids]), labels=torch.tensor([labels])).loss)
